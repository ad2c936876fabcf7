# launch.sh SECONDS OUTPUT PROGRAM ARGUMENT...
#
# Runs a program with its output in a file, and with the ECall counter if $ECALL_COUNTER names it.
# When the time is up, `timeout` kills the program with all its children, and the status is 137.
seconds=$1 output=$2
shift 2
ulimit -c 0
[ -z "$ECALL_COUNTER" ] || set -- env LD_PRELOAD="$LD_PRELOAD $ECALL_COUNTER" "$@"
timeout --signal KILL "$seconds" "$@" >"$output" </dev/null
