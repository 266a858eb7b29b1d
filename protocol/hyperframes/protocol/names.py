"""The reserved identities, and the bus subjects that they use."""

ROUTER = "router"
ENGINE = "engine"
MEMORY = "memory"
AUDITOR = "auditor"
GATEWAY = "gateway"
LOCAL = "local"
"""The SDK client on the machine of a local stack."""
PROVISIONER = "provisioner"

CORE = (ROUTER, ENGINE, MEMORY, AUDITOR)
"""The services that share the bus account in which the ledger lives."""
SERVICES = (*CORE, GATEWAY)
RESERVED = (*SERVICES, LOCAL, PROVISIONER, "nats", "redis", "core")

ENGINE_SKILLS = ("start", "decide", "signal", "cancel", "retry")

NAME_PATTERN = r"^[a-z][a-z0-9_-]{0,62}$"
SKILL_PATTERN = r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$"

NOBODY = "_"
"""The receiver in the subject of a message that is recorded and delivered to no consumer."""

SUBMIT_SUBJECT = "hf.submit"
ARTIFACT_STREAM = "HF_ARTIFACTS"
ARTIFACT_SUBJECTS = "hf.artifact"
CHECKPOINT_STREAM = "HF_CHECKPOINTS"
CHECKPOINT_SUBJECTS = "hf.checkpoint"


def stream(partition: int) -> str:
    return f"HF_LEDGER_{partition}"


def ledger_subject(partition: int, receiver: str) -> str:
    return f"hf.ledger.{partition}.{receiver}"


def ledger_description(partitions: int) -> str:
    """A stream's description is the one place to store this that every supported server has."""
    return f"HyperFrames ledger, format 1, partitions {partitions}"


def partitions_of(description: str | None) -> int:
    return int((description or "").split()[-1])


def pull_subject(stream_name: str, receiver: str) -> str:
    return f"$JS.API.CONSUMER.MSG.NEXT.{stream_name}.{receiver}"


def call_subject(service: str) -> str:
    return f"hf.call.{service}"


def cast_subject(topic: str) -> str:
    return f"hf.cast.{topic}"


def tell_subject(name: str, inbox: str) -> str:
    """Where one process of `name` (or, with the inbox `all`, each of them) hears things at once."""
    return f"hf.tell.{name}.{inbox}"
