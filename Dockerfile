# Serves the packed model that is mounted at /model. See docs/serving.md.
FROM python:3.11-slim
RUN --mount=type=bind,target=/source,rw \
    pip install --no-cache-dir -r /source/requirements-serve.txt -c /source/constraints.txt \
    && pip install --no-cache-dir --no-deps /source
USER nobody
EXPOSE 8000
ENTRYPOINT ["everlearn", "serve", "/model", "--host", "0.0.0.0"]
