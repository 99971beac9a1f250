"""The routes.

A request that is sure to be quick is answered on the event loop, where it costs no change of
thread. Any other goes to one of a few threads, so that it does not hold up the quick ones.
"""

from collections.abc import Callable
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Query, Request, Response
from starlette.routing import Route

from classwise.api.model import Model
from classwise.serve.guard import (
    MAX_BODY_BYTES,
    AccessMiddleware,
    BodyReader,
    checked_key,
    error_response,
)
from classwise.serve.openapi import EXPLANATION, operation, prediction_schema
from classwise.serve.page import page
from classwise.serve.rows import RequestError
from classwise.serve.service import MAX_EXPLAINED_ROWS, Service, run_with_timeout
from classwise.version import __version__

_THREADS = 2  # Each request spreads over the cores by itself; more at once would only take memory.


def create_app(
    model: Model,
    *,
    api_key: str | None = None,
    public: bool = False,
    reasons: int = 0,
    reason_codes: Any = None,
    threshold: float | None = None,
    costs: Any = None,
) -> FastAPI:
    """Return the ASGI application that serves a model, with its kernels already compiled.

    Parameters
    ----------
    model : Model
        From `classwise.load` or `classwise.train`.
    api_key : str, default=None
        The bearer token that every request but `/health` must send.
    public : bool, default=False
        Whether to answer anyone without a key. With neither, only this machine is answered.
    reasons : int, default=0
        How many reasons `/predict` gives for each decision.
    reason_codes : path or table, default=None
        Your wording of them, as for `Model.predict_table`. `/explain` then gives them too.
    threshold : float, default=None
        Another threshold than the model's, as for `Model.with_decision`.
    costs : path, frame or dict, default=None
        Other costs than the model's, as for `Model.with_decision`.

    Returns
    -------
    fastapi.FastAPI
        The application, with `/predict`, `/explain`, `/health` and `/docs`.

    Raises
    ------
    InputError
        If `api_key` is empty.

    Examples
    --------
    >>> import classwise as cw
    >>> rows = {"length": [1, 2, 3, 4, 11, 12, 13, 14.5], "size": ["small"] * 4 + ["big"] * 4}
    >>> app = create_app(cw.train(rows, target="size", models="logistic").model)
    >>> list(app.openapi()["paths"])
    ['/predict', '/explain', '/health']
    """
    model = model.with_decision(threshold=threshold, costs=costs)
    app = FastAPI(
        title=f"classwise: {', '.join(model.trained.target.columns[:3])}",
        description=f"A body is a JSON list of rows, of at most {MAX_BODY_BYTES:,} bytes.",
        version=__version__,
        docs_url=None,  # FastAPI's pages run scripts from another site.
        redoc_url=None,
    )
    if api_key is not None or not public:
        app.add_middleware(AccessMiddleware, key=checked_key(api_key, "api_key"))
    _add_routes(app, Service(model, reasons, reason_codes), api_key is not None)
    return app


def _add_routes(app: FastAPI, service: Service, needs_key: bool) -> None:
    body_reader = BodyReader()
    threads = CapacityLimiter(_THREADS)

    async def respond(request: Request, work: Callable[..., bytes], *more: Any) -> Response:
        try:
            async with body_reader.body(request) as body:
                if work == service.predict and service.is_quick(body):
                    answer = run_with_timeout(work, body)
                else:
                    answer = await to_thread.run_sync(
                        run_with_timeout, work, body, *more, limiter=threads
                    )
        except RequestError as error:
            return error_response(error)
        return Response(answer, media_type="application/json")

    @app.post(
        "/predict", openapi_extra=operation(service, service.max_rows, prediction_schema(service))
    )
    async def predict(request: Request) -> Response:
        """Give each row its prediction, each class's probability, and warnings."""
        return await respond(request, service.predict)

    # The route above documents it. This one answers, without FastAPI's search for parameters.
    app.router.routes.insert(
        0, Route("/predict", predict, methods=["POST"], include_in_schema=False)
    )

    @app.post("/explain", openapi_extra=operation(service, MAX_EXPLAINED_ROWS, EXPLANATION))
    async def explain(
        request: Request, change: Annotated[list[str] | None, Query()] = None
    ) -> Response:
        """Say why each row got its decision, and how the columns in `change` could turn it."""
        return await respond(request, service.explain, change or ())

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answer once the model is ready."""
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    @app.get("/docs", include_in_schema=False)
    def docs(request: Request) -> Response:
        # Only a request knows the server's name, and the path that it is mounted at.
        url = request.url.replace(path=request.url.path.removesuffix("docs") + "predict", query="")
        html = page(service, str(url), needs_key)
        return Response(html.encode(errors="replace"), media_type="text/html")
