# One image for every service and built-in agent. docs/deployment.md shows how to add your own agent on top.
FROM python:3.14-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY protocol/hyperframes protocol/hyperframes
COPY services/hyperframes services/hyperframes
# Such as recall,soap
ARG EXTRAS=
RUN python -m venv /opt/hyperframes \
    && /opt/hyperframes/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.14-slim
COPY --from=build /opt/hyperframes /opt/hyperframes
# The base image has no bytecode, and a read-only container could keep none.
RUN python -m compileall -q -x '/(test|tests|site-packages)/' /usr/local/lib/python3.14 \
    && echo /app >/opt/hyperframes/lib/python3.14/site-packages/app.pth \
    && useradd --uid 10001 --no-create-home --home-dir /tmp hyperframes
# Your agents' code goes in /app. The project's definitions are mounted at /project.
ENV PATH=/opt/hyperframes/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    HYPERFRAMES_PROJECT=/project
WORKDIR /project
USER 10001:10001
CMD ["hyperframes", "--help"]
