"""The way in for people and programs: HTTP, server-sent events and gRPC, behind one sign-in."""
