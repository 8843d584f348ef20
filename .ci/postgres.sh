# shellcheck shell=bash
# Starts a throwaway PostgreSQL on loopback, until the calling script exits.

MANDATE_TEST_POSTGRES_BIN=$(find /usr/lib/postgresql -name initdb -printf '%h\n' | sort -V | tail -n 1)
cluster=$(mktemp -d)
port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
chown postgres "$cluster"

as_postgres() { (cd "$cluster" && runuser -u postgres -- "$MANDATE_TEST_POSTGRES_BIN/$1" "${@:2}" > /dev/null); }

# A collation that is not byte order shows up queries that assume SQLite's.
as_postgres initdb --pgdata data --auth trust --encoding UTF8 --locale C.UTF-8 --locale-provider icu --icu-locale en-US
as_postgres pg_ctl start --pgdata data --wait --log log \
    --options "-p $port -k $cluster -c listen_addresses=127.0.0.1 -c max_connections=400"
trap 'as_postgres pg_ctl stop --pgdata data --mode immediate; rm -rf "$cluster"' EXIT

export MANDATE_TEST_POSTGRES="postgres://postgres@127.0.0.1:$port/postgres" MANDATE_TEST_POSTGRES_BIN
