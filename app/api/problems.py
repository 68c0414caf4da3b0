"""Errors as RFC 9457 problem documents."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from webnn_server.app.api.bodies import json_response
from webnn_server.app.errors import InvalidError, NotFoundError, ServiceError, UnreadableError

PROBLEM = "application/problem+json"


def problem_response(error: ServiceError) -> Response:
    response = json_response(error.to_problem(), error.status, PROBLEM)
    response.headers.update(({"retry-after": "1"} if error.status == 503 else {}) | error.headers)
    return response


async def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, ServiceError):
        return problem_response(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return problem_response(InvalidError(f"{first['loc'][-1]}: {first['msg']}"))
    if isinstance(error, ClientDisconnect):
        return problem_response(UnreadableError("the connection closed before the body ended"))
    if isinstance(error, HTTPException):
        problem = NotFoundError(f"{request.method} {request.url.path}: {error.detail}").to_problem()
        if error.status_code != NotFoundError.status:
            problem |= {
                "status": error.status_code,
                "title": error.detail,
                "name": "NotSupportedError",
            }
        response = json_response(problem, error.status_code, PROBLEM)
        response.headers.update(error.headers or {})
        return response
    raise error


def install_handlers(app: FastAPI) -> None:
    for kind in (ServiceError, RequestValidationError, ClientDisconnect, HTTPException):
        app.add_exception_handler(kind, _handle)
