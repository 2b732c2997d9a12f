"""`faultwatch train`: from simulation to a quantized ONNX file."""

import argparse
import importlib.util
from pathlib import Path

from faultwatch.agent.cli.options import count, progress_bar
from faultwatch.agent.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("faultwatch.onnx"),
        metavar="FILE.onnx",
        help="default: %(default)s",
    )
    parser.add_argument("--seed", type=count(0), default=0, help="default: %(default)s")
    parser.add_argument(
        "--runs", type=count(20), default=40_000, metavar="N", help="simulator runs (default: %(default)s)"
    )
    parser.add_argument(
        "--steps", type=count(1), default=12_000, metavar="N", help="training steps (default: %(default)s)"
    )
    parser.add_argument(
        "--batch", type=count(2), default=256, metavar="N", help="examples a step (default: %(default)s)"
    )
    parser.add_argument("--fp32", type=Path, metavar="FILE.onnx", help="also write the network unquantized")


def run(args: argparse.Namespace) -> int:
    if not all(importlib.util.find_spec(name) for name in ("torch", "onnx")):
        raise UsageError('training needs the `train` extra: pip install ".[train]"')
    for path in filter(None, (args.output, args.fp32)):
        if not path.parent.is_dir() or path.is_dir():
            raise UsageError(f"{path} cannot be written: give a file in a folder that exists")

    from faultwatch.agent.evaluation.looks import looks_of
    from faultwatch.models.training.compact import Recipe, train
    from faultwatch.models.training.fit import TrainingError

    checkpoint = args.output.with_name(args.output.name + ".checkpoint")
    try:
        with progress_bar() as progress:
            trained = train(
                Recipe(args.seed, args.runs, args.steps, args.batch), looks_of, checkpoint, progress
            )
    except TrainingError as error:
        raise UsageError(str(error)) from None
    args.output.write_bytes(trained.int8.SerializeToString())
    if args.fp32:
        args.fp32.write_bytes(trained.fp32.SerializeToString())
    checkpoint.unlink()
    print(f"{args.output}: {args.output.stat().st_size:,} bytes, trained on {trained.examples:,} windows")
    print(
        f"Right on {trained.held_back:,} windows held back: INT8 {trained.int8_accuracy:.2%}, FP32 {trained.fp32_accuracy:.2%}"
    )
    return 0
