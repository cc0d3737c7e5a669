"""Recognises a tracking server that refuses access.

Unlike an outage, that is not worth retrying.
"""

from contextlib import suppress

from orchestrator.outages import causes
from orchestrator.passwords import hide_passwords
from orchestrator.workspace import Workspace

ADVICE = {
    401: "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN.",
    403: "Check your permissions there, and that its --allowed-hosts lists this host name.",
}


def refusal(error: Exception, workspace: Workspace) -> str | None:
    """A message with advice if the server answered 401 or 403, or else None."""
    for cause in causes(error) if workspace.is_served else ():
        if (status := _status(cause, workspace.tracking_uri)) in ADVICE:
            uri = hide_passwords(workspace.tracking_uri)
            return f"MLflow at {uri} refuses access, with HTTP status {status}. {ADVICE[status]}"
    return None


def _status(error: BaseException, uri: str) -> int:
    """The HTTP status behind an MLflow error, or 0 for any other error."""
    from mlflow.exceptions import MlflowException, RestException
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request

    if isinstance(error, RestException) and error.get_http_status_code() == 500:
        # MLflow reports 500 if a proxy answers in its own JSON, so ask again for the real status.
        with suppress(MlflowException):
            endpoint = "/api/2.0/mlflow/experiments/search?max_results=1"
            return http_request(get_default_host_creds(uri), endpoint, "GET").status_code
    return error.get_http_status_code() if isinstance(error, MlflowException) else 0
