import argparse
import os
import platform

from benchmarks import drain, fan_in, limits, recovery
from benchmarks.bench import open_bench

BENCHMARKS = {
    "drain": drain.beside_bullmq,
    "groups": drain.with_groups,
    "rate-limit": limits.rate_limit,
    "fan-in": fan_in.fan_in,
    "recovery": recovery.recovery,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/bench", description="Exits 1 if a target is missed."
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on the numbers of jobs")
    args = parser.parse_args()
    if unknown := set(args.names) - BENCHMARKS.keys():
        parser.error(f"no benchmark is named {min(unknown)!r}")
    with open_bench(args.rounds, args.scale) as bench:
        info = bench.client.info("server")
        server = (
            f"Valkey {v}" if (v := info.get("valkey_version")) else f"Redis {info['redis_version']}"
        )
        print(f"{server}, Python {platform.python_version()}, {os.cpu_count()} cores")
        print(f"Medians of {args.rounds} rounds, with the lowest and highest")
        for name in args.names or BENCHMARKS:
            print()
            BENCHMARKS[name](bench)
        return 1 if bench.missed else 0


raise SystemExit(main())
