"""`classwise serve`: answer an application's requests with a model."""

import os
from importlib.util import find_spec
from typing import Annotated

from classwise.cli import options as shared
from classwise.cli.options import option
from classwise.errors import InputError, missing_extra


def serve(
    model: shared.ModelPath,
    port: Annotated[int, option("N", "The port; 0 takes any free one. Default: 8000.")] = 8000,
    host: Annotated[
        str, option("ADDRESS", "Where to listen. Default: 127.0.0.1, for this machine alone.")
    ] = "127.0.0.1",
    embed: shared.Embed = None,
) -> None:
    """Serve a model over HTTP.

    POST /predict and POST /explain take a JSON list of rows. /docs describes them, and /health
    answers once the model is ready. If CLASSWISE_API_KEY is set, requests must send that key.

    \b
    Examples:
      classwise serve runs/loans-1 --port 8000
      curl localhost:8000/predict --json '[{"income": 54000, "region": "west"}]'
    """
    if not all(map(find_spec, ("fastapi", "uvicorn", "httptools"))):
        raise missing_extra("serve", "Serving")
    key = os.environ.get("CLASSWISE_API_KEY")
    if key is not None and not (key := key.strip()):
        raise InputError("CLASSWISE_API_KEY is empty. Set it to a secret, or unset it.")
    from classwise.api.model import load
    from classwise.cli import display
    from classwise.cli.progress import progress
    from classwise.serve.app import create_app
    from classwise.serve.guard import is_loopback
    from classwise.serve.server import listen, run

    with listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        with progress("Warming up"):
            app = create_app(load(model, embed=embed), api_key=key, local=is_loopback(address))
        if key is None and not is_loopback(address):
            display.tell_notes(
                ["Anyone who can reach this port can use the model. CLASSWISE_API_KEY sets a key."]
            )
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        run(app, listener, lambda: display.tell(f"Ready at {url} (described at {url}/docs)"))
