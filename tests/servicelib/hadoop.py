"""Hadoop's client, through which the metastore and Spark reach S3."""

from collections.abc import Mapping
from xml.sax.saxutils import escape

from . import aws
from .packages import Maven
from .s3 import ObjectStore

# The version inside Spark 3.5, which hadoop-aws has to match.
CLIENT = Maven(
    "hadoop-client",
    ("org.apache.hadoop:hadoop-client-api:3.3.4", "org.apache.hadoop:hadoop-client-runtime:3.3.4"),
    exclusions=("org.slf4j:*",),
)
S3A = Maven("hadoop-aws", ("org.apache.hadoop:hadoop-aws:3.3.4",))
# Hive 4 refers to one of its exception classes, whatever the file system.
HDFS = Maven("hadoop-hdfs", ("org.apache.hadoop:hadoop-hdfs:3.3.4",), exclusions=("*:*",))


def s3_settings(store: ObjectStore) -> dict[str, str]:
    return {
        "fs.s3.impl": "org.apache.hadoop.fs.s3a.S3AFileSystem",
        "fs.s3a.endpoint": store.url,
        "fs.s3a.endpoint.region": aws.REGION,
        "fs.s3a.path.style.access": "true",
        "fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "fs.s3a.access.key": aws.ACCESS_KEY,
        "fs.s3a.secret.key": aws.SECRET_KEY,
    }


def format_site(settings: Mapping[str, str]) -> str:
    properties = "".join(
        f"<property><name>{name}</name><value>{escape(value)}</value></property>\n"
        for name, value in settings.items()
    )
    return f"<configuration>\n{properties}</configuration>\n"
