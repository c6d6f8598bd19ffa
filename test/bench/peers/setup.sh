#!/bin/bash
# Installs and builds everything run.sh needs, under this directory.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")"
[[ -d env ]] || micromamba create -y -q -p "$PWD/env" -c conda-forge temporalio-cli=1.7.0
[[ -d pgenv ]] || micromamba create -y -q -p "$PWD/pgenv" -c conda-forge postgresql=18.6
# --ignore-scripts: the package depends on @scarf/scarf, whose install script reports home.
[[ -d npm/node_modules ]] || npm install --prefix npm --ignore-scripts --no-audit --no-fund @restatedev/restate-server@1.8.1
GOWORK=off go build -o bin/peerbench .
