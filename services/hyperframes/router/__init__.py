"""The router: verifies, authorises, validates, applies rules, seals and records. It keeps no state that matters."""
