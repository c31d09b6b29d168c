"""Errors in OpenAI's shape."""

import json
import logging
import traceback
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from steerscope.errors import SteerscopeError
from steerscope.server.settings import RETRY_AFTER_SECONDS
from steerscope.server.store import StorageError

CLIENT_LEFT = 499
QUOTED_CHARACTERS = 200

log = logging.getLogger("steerscope.server")


class ApiError(Exception):
    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    @classmethod
    def of(cls, error: Exception) -> "ApiError":
        match error:
            case ApiError():
                return error
            case StorageError():
                log.error("%s", error)
                return cls(507, "insufficient_storage", f"The server cannot store artifacts: {error.cause}.")
            case SteerscopeError():
                return cls(400, "invalid_value", str(error))
            case RequestValidationError():
                return _invalid_request(error.errors()[0])
            case HTTPException(__cause__=ApiError() as cause):  # raised while FastAPI read the body
                return cause
            case HTTPException():
                return cls(error.status_code, "invalid_request", error.detail)
        log_failure(error)
        return cls(500, "server_error", f"The server failed ({type(error).__name__}). Its log says where.")

    @property
    def body(self) -> str:
        if self.status == 429:
            kind = self.code if self.code == "insufficient_quota" else "rate_limit_error"
        else:
            kind = "server_error" if self.status >= 500 else "invalid_request_error"
        return json.dumps(
            {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}
        )

    @property
    def response(self) -> Response:
        headers = {}
        if self.code in ("insufficient_quota", "insufficient_storage"):
            headers["X-Should-Retry"] = "false"  # OpenAI's clients retry any other 429 or 5xx
        elif self.status in (429, 503):
            headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
        elif self.status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        return Response(self.body, self.status, headers, "application/json")


def log_requests() -> None:
    """One line on standard error for each request."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)


def log_failure(error: BaseException) -> None:
    """Logs where it happened but not the message, which may quote a prompt."""
    cause = f": {error.strerror}" if isinstance(error, OSError) else ""
    log.error("%s%s\n%s", type(error).__name__, cause, "".join(traceback.format_tb(error.__traceback__)))


def shortened(name: str) -> str:
    """For quoting a client's own key in an error."""
    return name if len(name) <= QUOTED_CHARACTERS else f"{name[:QUOTED_CHARACTERS]}..."


def _invalid_request(problem: dict[str, Any]) -> ApiError:
    param = shortened(".".join(map(str, problem["loc"][1:])))
    if problem["type"] == "json_invalid" or isinstance(problem["input"], bytes):
        return ApiError(400, "invalid_json", "Send valid JSON, with Content-Type: application/json.")
    if problem["type"] == "extra_forbidden":
        return ApiError(400, "unsupported_parameter", f"This server does not support `{param}`.", param)
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    return ApiError(400, "invalid_value", f"{param or 'The body'}: {message}.", param or None)
