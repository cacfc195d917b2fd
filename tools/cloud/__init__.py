"""Object stores and a faulty network on loopback, for the tests and the benchmarks."""

from tools.cloud.gcs import Gcs
from tools.cloud.minio import Minio
from tools.cloud.proxy import Proxy
from tools.cloud.tls import Tls

__all__ = ["Gcs", "Minio", "Proxy", "Tls"]
