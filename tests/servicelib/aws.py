"""The static test account, and just enough request signing to create a bucket."""

import hashlib
import hmac
import time

from .support import http

REGION = "us-east-1"
ACCESS_KEY = "metricsd-test"
SECRET_KEY = "metricsd-test-secret"

ACCOUNT = {
    "AWS_REGION": REGION,
    "AWS_ACCESS_KEY_ID": ACCESS_KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    "AWS_EC2_METADATA_DISABLED": "true",
}


def s3_request(method: str, address: str, path: str, body: bytes = b"") -> bytes:
    """Signs with Signature Version 4. `path` has no query and needs no escaping."""
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    scope = f"{now[:8]}/{REGION}/s3/aws4_request"
    headers = {"host": address, "x-amz-content-sha256": _sha256(body), "x-amz-date": now}
    names = ";".join(headers)
    lines = [f"{name}:{value}" for name, value in headers.items()]
    canonical = "\n".join([method, path, "", *lines, "", names, _sha256(body)])
    signature = f"AWS4{SECRET_KEY}".encode()
    for part in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{_sha256(canonical.encode())}"):
        signature = hmac.digest(signature, part.encode(), "sha256")
    headers["authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={ACCESS_KEY}/{scope},SignedHeaders={names},Signature={signature.hex()}"
    )
    return http(method, f"http://{address}{path}", body or None, headers)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
