"""The commands that deploy a model: `pack` and `serve`."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from everlearn.cli.options import Device, IgnoredOption, Json, ModelDir, Plugin
from everlearn.cli.output import out, print_json
from orchestrator.display import printable, warn

OutDir = Annotated[Path, typer.Argument(help="A new folder, or a packed model to replace.")]
Precision = Annotated[str, typer.Option(help="int8, float32, or auto: int8 if it is accurate.")]
Host = Annotated[str, typer.Option(help="The address to listen on. 0.0.0.0 is open to anyone.")]
Port = Annotated[int, typer.Option(help="0 takes any free port.", min=0, max=65535)]


def pack(
    model_dir: ModelDir,
    out_dir: OutDir,
    precision: Precision = "auto",
    as_json: Json = False,
    workspace: IgnoredOption = None,
) -> None:
    """Write a small, fast model that can only predict, and needs no torch."""
    from everlearn.editing.packing import pack as pack_model

    packed = pack_model(model_dir, out_dir, precision=precision)
    for note in packed.notes:
        warn(note)
    if as_json:
        print_json(asdict(packed))
    else:
        text = (
            f"Agreement with the original: {packed.agreement:.1f}%, on {packed.probes:,} training "
            f"rows that each lack a word.\nThe packed model ({packed.precision}, "
            f"{packed.megabytes:.0f} MB) is in {packed.model}"
        )
        out.print(printable(text), soft_wrap=True)


def serve(
    model_dir: ModelDir,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    method: Plugin = None,
    device: Device = "cpu",
    as_json: Json = False,
    workspace: IgnoredOption = None,
) -> None:
    """Answer over HTTP, from a model folder or a packed one."""
    from everlearn.loading import load
    from everlearn.runtime import server
    from everlearn.runtime.current import CurrentModel

    current = CurrentModel(
        model_dir.expanduser().absolute(), partial(load, device=device, method=method)
    )
    with server.listen(host, port) as listener:
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        if as_json:
            print_json({"url": url})
        else:
            print(f"Serving at {url} (see /docs)", flush=True)
        server.serve(current, listener)
