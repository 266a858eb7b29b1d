"""The evidence pack's PDF: the chain for people to read, with a digital signature.

PDF readers do not check Ed25519, so it is signed with the certificate in HYPERFRAMES_PDF_CERTIFICATE, or else
with a self-signed P-256 one that derives from the auditor's key. The manifest covers the PDF either way.
"""

import hmac
import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import Any, cast

import typst
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from pyhanko.keys import load_certs_from_pemder_data, load_private_key_from_pemder_data
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.sign import signers
from pyhanko.sign.fields import MDPPerm
from pyhanko_certvalidator.registry import SimpleCertificateStore

from hyperframes.protocol import traces, wire
from hyperframes.protocol.errors import SetupError
from hyperframes.protocol.evidence import Manifest
from hyperframes.protocol.frames import moment
from hyperframes.protocol.traces import Decision, Trace
from hyperframes.sdk.settings import SIGNING_KEY, Settings

_MOST_ROWS = 300
_MOST_CHARACTERS = 700
_SIGNATURE_BYTES = 32 * 1024


def render(manifest: Manifest, trace: Trace, rule_sets: set[str], frames_hash: str) -> bytes:
    named = sorted({frame.rule_set for frame in trace.frames})
    root = next(frame for frame in trace.frames if frame.context_id == trace.context_id)
    data = {
        "subject": manifest.subject,
        "facts": [
            ("Subject", manifest.subject),
            ("Context", manifest.context_id),
            ("Begun", f"{_time(root.anchor_timestamp)} by {root.user.id}"),
            ("Exported", f"{_time(moment(manifest.exported_at))} by {manifest.exported_by}"),
            (
                "Frames",
                f"{len(trace.frames):,} in the chain, {'with' if manifest.payloads else 'without'} their payloads",
            ),
            ("Rule sets", ", ".join(d if d in rule_sets else f"{d} (not on record)" for d in named)),
            ("SHA-256 of frames.jsonl", frames_hash),
        ],
        "files": [
            {
                "name": file.name,
                "size": f"{file.size:,} bytes",
                "origin": f"Made by {file.made_by}" if file.made_by else "Uploaded",
                "sha256": file.sha256,
                "handed_to": ", ".join(file.handed_to),
            }
            for file in manifest.files[:_MOST_ROWS]
        ],
        "decisions": [_decision(decision) for decision in trace.decisions[:_MOST_ROWS]],
        "frames": _chain(trace),
        "remarks": [
            f"Only the first {_MOST_ROWS} of {len(each):,} {what} are shown here; trace.json has them all."
            for what, each in (
                ("files", manifest.files),
                ("decisions", trace.decisions),
                ("frames", trace.frames),
            )
            if len(each) > _MOST_ROWS
        ],
    }
    source = Path(__file__).with_name("evidence.typ").read_bytes()
    compiler = typst.Compiler(root=Path(__file__).parent, font_paths=_fonts())
    return cast(bytes, compiler.compile(source, sys_inputs={"data": json.dumps(data)}))


def _chain(trace: Trace) -> list[dict[str, Any]]:
    numbers = {frame.frame_id: number for number, frame in enumerate(trace.frames, 1)}
    return [
        {
            "number": numbers[frame.frame_id],
            "time": _time(frame.timestamp),
            "title": traces.title(frame),
            "details": [frame.frame_id, *map(traces.step_line, trace.steps.get(frame.frame_id, ()))],
            "after": ", ".join(str(numbers.get(cited, "?")) for cited in frame.parents + frame.references),
        }
        for frame in trace.frames[:_MOST_ROWS]
    ]


def _decision(decision: Decision) -> dict[str, str]:
    operation = " ".join(filter(None, (decision.operation, decision.target))) or "(payload left out)"
    return {
        "user": decision.user,
        "time": _time(decision.time),
        "operation": operation if decision.accepted else f"{operation} (not accepted)",
        "comment": _cut(decision.comment or ""),
        "shown": _cut(wire.to_json(decision.shown).decode()) if decision.shown else "",
        "shown_hash": decision.shown_hash or "",
    }


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "… (see decisions.json)"


def _time(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M:%S}"


@cache
def _fonts() -> typst.Fonts:
    folders = [Path(str(files(package))) for package in ("manimgx_fonts", "manimgx_fonts_cjk")]
    return typst.Fonts(include_system_fonts=False, include_embedded_fonts=False, font_paths=folders)


def sign(pdf: bytes, settings: Settings) -> bytes:
    about = signers.PdfSignatureMetadata(
        field_name="Auditor", reason="Evidence pack", certify=True, docmdp_permissions=MDPPerm.NO_CHANGES
    )
    writer = IncrementalPdfFileWriter(BytesIO(pdf))
    signed = signers.sign_pdf(writer, about, _signer(settings), bytes_reserved=_SIGNATURE_BYTES)
    return cast(BytesIO, signed).getvalue()


def _signer(settings: Settings) -> signers.SimpleSigner:
    if path := settings.get("PDF_CERTIFICATE"):
        password = settings.find_secret("pdf.password")
        load: Callable[..., signers.SimpleSigner | None] = signers.SimpleSigner.load_pkcs12
        signer = load(path, passphrase=password.encode() if password else None)
        if signer is None:
            message = f"cannot open {path} as a PKCS#12 file; check it and HYPERFRAMES_PDF_PASSWORD"
            raise SetupError(message, code="bad_certificate")
        return signer
    secret = hmac.digest(bytes.fromhex(settings.secret(SIGNING_KEY)), b"HyperFrames/1 pdf", "sha256")
    # 255 bits are always below the order of the curve.
    key = ec.derive_private_key(int.from_bytes(secret) >> 1, ec.SECP256R1())
    key_id = settings.signing_key().key_id
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"HyperFrames auditor {key_id}")])
    start = datetime(2020, 1, 1, tzinfo=UTC)
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), int(key_id, 16) + 1, start, start + timedelta(days=36_500)
        )
        .add_extension(x509.KeyUsage(True, True, *[False] * 7), critical=True)
        .sign(key, hashes.SHA256(), ecdsa_deterministic=True)
    )
    secret_key = key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())
    return signers.SimpleSigner(
        next(load_certs_from_pemder_data(certificate.public_bytes(Encoding.DER))),
        load_private_key_from_pemder_data(secret_key, None),
        SimpleCertificateStore(),  # type: ignore[no-untyped-call]  # The library left it unannotated.
    )
