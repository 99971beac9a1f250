"""`classwise serve`: answer an application's requests with a model."""

import os
from importlib.util import find_spec
from typing import Annotated

from classwise.cli import options as shared
from classwise.cli.loading import loading
from classwise.cli.options import flag, number, option
from classwise.errors import InputError, missing_extra


def serve(
    model: shared.ModelPath,
    port: Annotated[int, number(int, "N", "The port; 0 takes any free one.")] = 8000,
    host: Annotated[
        str, option("ADDRESS", "Where to listen. The default is for this machine alone.")
    ] = "127.0.0.1",
    public: Annotated[
        bool, flag("--public", "Answer anyone who can reach the port, without a key.")
    ] = False,
    reasons: shared.Reasons = 0,
    reason_codes: shared.ReasonCodes = None,
    threshold: shared.Threshold = None,
    costs: shared.Costs = None,
    embed: shared.Embed = None,
) -> None:
    """Serve a model over HTTP.

    POST /predict and POST /explain take a JSON list of rows. /docs describes them, and /health
    answers once the model is ready. If CLASSWISE_API_KEY is set, requests must send that key.
    Serving other machines needs it, or --public.

    \b
    Examples:
      classwise serve runs/loans-1 --port 8000
      curl localhost:8000/predict --json '[{"income": 54000, "region": "west"}]'
    """
    if not all(map(find_spec, ("fastapi", "uvicorn", "httptools"))):
        raise missing_extra("serve", "Serving")
    with loading():
        from classwise.api.model import load
        from classwise.cli import display
        from classwise.cli.progress import progress
        from classwise.serve.app import create_app
        from classwise.serve.guard import checked_key, is_loopback
        from classwise.serve.server import listen, run

    key = checked_key(os.environ.get("CLASSWISE_API_KEY"), "CLASSWISE_API_KEY")
    if key is None and not public and not is_loopback(host):
        raise InputError(
            f"On --host {host}, anyone who can reach the port could use the model. "
            "Set CLASSWISE_API_KEY to a secret, or add --public."
        )
    with listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        with progress("Warming up"):
            app = create_app(
                load(model, embed=embed),
                api_key=key,
                public=public,
                reasons=reasons,
                reason_codes=reason_codes,
                threshold=threshold,
                costs=costs,
            )
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        run(app, listener, lambda: display.log(f"Ready at {url} (described at {url}/docs)"))
