"""Logging that is cut short, or repeated."""

from hypothesis import given
from hypothesis import strategies as st

from orchestrator.tracking.runs import safe
from tests.orchestrator.harness import DIAL, check_runs


@given(st.text(min_size=1) | st.text("a./ ", min_size=1))
def test_mlflow_accepts_any_task_name(name):
    from mlflow.utils.validation import _validate_metric_name

    _validate_metric_name(safe(f"dev/task/{name}"))


def test_calls_that_take_effect_and_then_fail_double_nothing(
    command, config, workspace, monkeypatch
):
    """As when a connection drops before the server's answer arrives."""
    from mlflow import MlflowClient

    failed = []

    def unanswered(name, when):
        call = getattr(MlflowClient, name)

        def replacement(client, *arguments, **options):
            result = call(client, *arguments, **options)
            if name not in failed and when(*arguments):
                failed.append(name)
                raise ConnectionError
            return result

        monkeypatch.setattr(MlflowClient, name, replacement)

    unanswered("create_run", lambda *_: True)
    unanswered("log_batch", lambda run, metrics, *_: metrics)
    unanswered("log_model_artifacts", lambda *_: True)
    result = command("run", config(method=DIAL, tasks="travel,home"), "--no-ray", "--json")
    assert len(failed) == 3
    client = workspace.client()
    [run] = check_runs(client).values()
    assert len(client.get_metric_history(result["run_id"], "test/score")) == 2
    assert len(client.search_logged_models([run.info.experiment_id])) == 1


def test_results_outlast_a_tracker_that_stays_down(
    command, config, control, workspace, monkeypatch
):
    line = ["run", config(method=DIAL, tasks="travel,home"), "--no-ray", "--json"]
    with monkeypatch.context() as patch:
        patch.setattr("orchestrator.session.PATIENCE_SECONDS", 0)
        workspace.database.mkdir(parents=True)
        patch.setattr("mlflow.store.db.utils.MAX_RETRY_COUNT", 1)
        first = command(*line, status=1)
    assert first["metrics"]["score"] == 87.5 and first["run_id"] is None
    workspace.database.rmdir()
    second = command(*line)
    assert workspace.client().get_run(second["run_id"]).data.metrics["score"] == 87.5
    assert set(control.begun().values()) == {1}


def test_a_result_that_the_artifact_store_refuses_is_logged_next_time(
    command, config, workspace, monkeypatch
):
    line = ["run", config(method=DIAL, tasks="travel,home"), "--no-ray", "--json"]
    with monkeypatch.context() as patch:
        patch.setattr("orchestrator.tracking.tracker.RETRY_SECONDS", 0)
        patch.setattr("mlflow.MlflowClient.log_dict", lambda *_: 1 / 0)
        assert "does not have all the results" in command(*line, status=1)["errors"][0]
    assert workspace.client().get_run(command(*line)["run_id"]).data.metrics["score"] == 87.5
