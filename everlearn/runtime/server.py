"""The HTTP server. It never logs an utterance."""

import logging
import socket
import threading
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any, Self, TypeVar

import uvicorn
from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from starlette.requests import ClientDisconnect

from everlearn.runtime import rasa
from everlearn.runtime.current import CurrentModel
from trainers.errors import InputError

log = logging.getLogger(__name__)
BODY_BYTES = 1_000_000
MAX_TEXTS = 1_000
MAX_TOP_K = 100
SHUTDOWN_SECONDS = 60
B = TypeVar("B", bound=BaseModel)
Texts = Annotated[list[str], Field(max_length=MAX_TEXTS)]


class Question(BaseModel):
    """Give `text` or `texts`. A list of utterances gets a list of answers."""

    model_config = ConfigDict(extra="forbid", strict=True)
    text: str | Texts | None = None
    texts: Texts | None = None
    task: str | None = Field(None, description="By default the model finds it.")
    threshold: float | None = Field(None, ge=0, le=1, description="The out-of-scope threshold.")
    top_k: int | None = Field(None, ge=1, le=MAX_TOP_K, description="Adds a ranking.")

    @model_validator(mode="after")
    def _check_text_or_texts(self) -> Self:
        if (self.text is None) == (self.texts is None):
            raise ValueError("Give either text or texts.")
        return self


class Message(BaseModel):
    """The request of a Rasa client. Keys other than `text` are ignored."""

    text: str = Field(strict=True)


def make_app(current: CurrentModel) -> FastAPI:
    app = FastAPI(
        title="Everlearn",
        version=version("everlearn"),
        max_body_size=BODY_BYTES,
        redoc_url=None,
        telemetry={"logs": False},  # the logs would quote invalid requests
    )

    @app.post("/predict", openapi_extra=_openapi_body(Question))
    async def predict(request: Request) -> JSONResponse:
        """Return the task, the intent and the slots, as `everlearn predict` prints them."""

        def answer(query: Question) -> Any:
            texts = (query.texts or []) if query.text is None else query.text
            found = current.model.predict(texts, query.task, query.threshold, query.top_k)
            return (
                [each.to_json() for each in found] if isinstance(found, list) else found.to_json()
            )

        return await _respond(request, Question, answer)

    @app.post("/model/parse", openapi_extra=_openapi_body(Message))
    async def parse(request: Request) -> JSONResponse:
        """Return the prediction in the format of Rasa's HTTP API."""

        def answer(message: Message) -> Any:
            model = current.model
            try:
                found = model.predict(message.text, top_k=rasa.RANKING_LENGTH)
            except InputError:  # the model has no intents, or cannot rank them
                found = model.predict(message.text)
            return rasa.parse_result(found, model.manifest.tasks[found.task].threshold)

        return await _respond(request, Message, answer)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Describe the model that is being served. `version` changes when the model does."""
        manifest = current.model.manifest
        about = {"version": manifest.state.removeprefix("state-"), "target": manifest.target}
        return {"status": "ok", **about, "tasks": list(manifest.tasks)}

    return app


def listen(host: str, port: int) -> socket.socket:
    """Open the server's socket. Raises `InputError` if the address cannot be used."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(current: CurrentModel, listener: socket.socket) -> None:
    """Serve until Ctrl-C or SIGTERM, and then finish the requests that have begun."""
    watcher = threading.Thread(target=current.watch)
    options: dict[str, Any] = {"access_log": False, "log_level": "error", "ws": "none"}
    config = uvicorn.Config(
        make_app(current), timeout_graceful_shutdown=SHUTDOWN_SECONDS, **options
    )
    watcher.start()
    try:
        uvicorn.Server(config).run([listener])
    except KeyboardInterrupt:  # uvicorn raises the signal again once it has finished
        pass
    finally:
        current.stopped.set()
        watcher.join()


def _openapi_body(body: type[BaseModel]) -> dict[str, Any]:
    """Return the OpenAPI description of a request body, which FastAPI does not parse here."""
    content = {"application/json": {"schema": body.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}


async def _respond(request: Request, body: type[B], answer: Callable[[B], Any]) -> JSONResponse:
    """Parse the request's body, call `answer` in a thread, and turn errors into responses.

    The body is read as JSON whatever its content type, as Rasa reads it.
    """
    try:
        query = body.model_validate_json(await request.body())
    except ClientDisconnect:
        return JSONResponse({"detail": "The request was cut short."}, 400)
    except ValidationError as error:
        first = error.errors()[0]
        place = f"{str(first['loc'][0])[:60]}: " if first["loc"] else ""
        return JSONResponse({"detail": place + first["msg"].removeprefix("Value error, ")}, 422)
    try:
        return JSONResponse(await run_in_threadpool(answer, query))
    except InputError as error:
        return JSONResponse({"detail": str(error)}, 422)
    except Exception as error:  # its message may quote the utterance
        log.error("A request failed with %s.", type(error).__name__)
        return JSONResponse({"detail": "The model failed."}, 500)
