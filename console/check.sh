#!/bin/sh
# Type-checks, lints and builds the console, and fails unless the committed build is that of this source.
set -eu
cd "$(dirname "$0")"
cmp -s package-lock.json node_modules/.installed || {
  npm ci --ignore-scripts --loglevel=error
  cp package-lock.json node_modules/.installed
}
built=$(mktemp -d)
trap 'rm -rf "$built"' EXIT
node_modules/.bin/tsc
node_modules/.bin/biome ci --error-on-warnings .
node_modules/.bin/vite build --outDir "$built" --logLevel warn
diff -rq "$built" ../services/hyperframes/gateway/static || {
  echo "The console's build is stale: run 'npm run build' in console/ and commit the result." >&2
  exit 1
}
