# A whole cycle with redis-cli, in both protocol versions. Usage: redis_cli.sh PORT [PASSWORD]
set -euo pipefail
port=$1
if [[ ${2-} ]]; then export REDISCLI_AUTH=$2; fi

cli() { redis-cli -h 127.0.0.1 -p "$port" "${version[@]}" "$@"; }

expect() {
    [[ $2 == $1 ]] || { echo "redis-cli: expected '$1', got '$2'" >&2; exit 1; }
}

cycle() {
    expect OK "$(cli Q.DECLARE cli)"
    mapfile -t put < <(cli Q.PUT cli 'resize 42' GROUP g)
    mapfile -t lease < <(cli Q.GET cli BLOCK 5000)
    expect "${put[0]} 1 resize 42 g" "${lease[0]} ${lease[*]:2:3}"
    expect 1 "$(cli Q.ACK cli "${lease[1]}")"
    expect 0 "$(cli Q.ACK cli "${lease[1]}")"
    expect 'ready?0?delayed?0?leased?0*' "$(cli Q.STATS cli)"
    expect 'NOQUEUE *' "$(cli Q.PUT missing a)"

    expect 'OK?QUEUED?*' "$(printf 'MULTI\nQ.PUT cli a\nEXEC\n' | cli)"
    expect '*errors: 0, replies: 100' \
        "$(printf '*3\r\n$5\r\nQ.PUT\r\n$3\r\ncli\r\n$1\r\n%.1s\r\n' {1..100} | cli --pipe)"
    expect 101 "$(cli Q.DROP cli)"
}

version=()
cycle
version=(-3)
cycle
echo "$(redis-cli --version): ok"
