#!/bin/sh
# Usage: nats.sh ACCOUNTS_FILE SERVER_ARGUMENT...
# Runs NATS, and has it reload whenever its accounts change. A new account's imports need the second reload.
accounts=$1
shift
seen=$(cksum <"$accounts")
while sleep 1 && kill -0 $$; do
  now=$(cksum <"$accounts")
  if [ "$now" != "$seen" ]; then
    seen=$now
    kill -HUP $$ && sleep 1 && kill -HUP $$
  fi
done 2>/dev/null &
exec nats-server "$@"
