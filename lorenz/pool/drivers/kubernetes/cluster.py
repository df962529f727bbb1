"""The five requests that the driver makes, through the official client.

Bodies go as plain JSON, so that a field which is newer than the client is not dropped from a user's template.
"""

# mypy: allow-untyped-calls
import os
import ssl
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import orjson
import yaml
from kubernetes import config
from kubernetes.client import ApiClient, ApiException, Configuration
from kubernetes.client.rest import should_bypass_proxies
from kubernetes.config.kube_config import KubeConfigMerger
from urllib3.exceptions import HTTPError

from lorenz.model.json_values import Json
from lorenz.pool.drivers.kubernetes.credentials import Loader
from lorenz.remote import proxies, tls, transport
from lorenz.remote.errors import RemoteError
from lorenz.sdk import WorkerError

OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
NO_CREDENTIAL = "The kubeconfig gave no credential. Log in again, or check the user of its `context`."
FIXES = {
    401: "Renew the credentials in the kubeconfig.",
    403: "Compare the daemon's Role with deploy/kubernetes/rbac.yaml, and check the namespace's quota and policies.",
    400: "Correct pod_template.",
    404: "Create the namespace, or correct `namespace`.",
    422: "Correct pod_template.",
}


class Cluster:
    def __init__(self, options: Mapping[str, Any], seconds: float) -> None:
        self._client, own_namespace = _client(options["kubeconfig"], options["context"])
        self._namespace, self._seconds = options["namespace"] or own_namespace, seconds

    def pods(self, selector: str) -> list[Json]:
        return list(self._request("GET", "pods", query={"labelSelector": selector})["items"])

    def pod(self, name: str) -> Json | None:
        return self._request("GET", f"pods/{name}", may_be_gone=True) or None

    def create_pod(self, pod: Json) -> Json:
        # With strict validation, or the cluster would drop a misspelt limit or security setting in silence.
        return self._request("POST", "pods", pod, {"fieldValidation": "Strict"})

    def create_secret(self, secret: Json) -> None:
        self._request("POST", "secrets", secret)

    def delete_pod(self, name: str) -> None:
        self._request("DELETE", f"pods/{name}", may_be_gone=True)

    def _request(
        self, method: str, path: str, body: Json | None = None, query: Json | None = None, may_be_gone: bool = False
    ) -> Json:
        try:
            request = self._client.param_serialize(
                method,
                f"/api/v1/namespaces/{self._namespace}/{path}",
                query_params=list((query or {}).items()),
                header_params={"Accept": "application/json", "Content-Type": "application/json"},
                body=body,
                auth_settings=["BearerToken"],
            )
            response = self._client.call_api(*request, _request_timeout=self._seconds)
            content = response.read()
        except (HTTPError, ApiException, config.ConfigException) as error:
            _client.cache_clear()
            settings = self._client.configuration
            obstacle = transport.obstacle(error, str(urlsplit(settings.host).hostname), _proxy(settings))
            cause = obstacle.message if obstacle else " ".join(str(error).split())
            if obstacle and settings.ssl_ca_cert and cause.endswith(tls.UNKNOWN_AUTHORITY_FIX):
                cause += " The cluster itself must be signed by the kubeconfig's certificate-authority."
            raise WorkerError(f"kubernetes_unreachable: {settings.host}: {cause}") from None
        if response.status == 404 and may_be_gone:
            return {}
        settings = self._client.configuration
        is_anonymous = response.status in (401, 403) and not (settings.api_key or settings.cert_file)
        if response.status == 401 or is_anonymous:
            _client.cache_clear()
        try:
            answer: Json = orjson.loads(content)
        except ValueError:
            raise WorkerError(f"kubernetes_unreachable: the answer ({response.status}) is not the API's") from None
        if response.status >= 300:
            said = f"{method} {path} got {response.status}: {answer.get('message')}"
            fix = NO_CREDENTIAL if is_anonymous else FIXES.get(response.status, "")
            raise WorkerError(f"kubernetes_refused: {said}. {fix}".strip())
        return answer


@cache
def _client(kubeconfig: str | None, context: str | None) -> tuple[ApiClient, str]:
    """The client, and the namespace that its settings imply.

    It is cached, as a credential plugin may take seconds to run.
    """
    settings = Configuration()
    settings.retries = False  # The pool tries again, and knows how long it can wait.
    files = kubeconfig or os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    has_kubeconfig = kubeconfig or any(map(os.path.exists, files.split(":")))
    try:
        if "KUBERNETES_SERVICE_HOST" in os.environ and not has_kubeconfig:
            config.load_incluster_config(settings)
            return _connect(settings), OWN_NAMESPACE.read_text().strip()
        if (merged := KubeConfigMerger(files).config) is None:
            raise config.ConfigException("there is no such file")
        loader = Loader(merged, context, config_base_path=None)
        loader.load_and_set(settings)
    except (config.ConfigException, yaml.YAMLError) as error:
        cause = "it is not valid YAML" if isinstance(error, yaml.YAMLError) else error  # That error quotes the file.
        raise WorkerError(f"kubernetes_config_invalid: {files}: {cause}. Check `kubeconfig` and `context`.") from None
    return _connect(settings), loader.current_context["context"].get("namespace") or "default"


def _connect(settings: Configuration) -> ApiClient:
    if proxy := _proxy(settings):  # The client finds the proxy, but would leave out its login.
        settings.proxy, settings.proxy_headers = proxy.url, proxy.headers
        if proxy.scheme == "https":  # Or it would be checked against the cluster's authority.
            settings.proxy_ssl_context = tls.context()
    client = ApiClient(settings)
    names_no_authority = settings.verify_ssl and not settings.ssl_ca_cert
    if names_no_authority and not _uses_socks(settings):
        transport.use_system_certificates(client.rest_client.pool_manager)
    elif settings.verify_ssl and settings.ssl_ca_cert:
        # From Python 3.13 on, urllib3's own context refuses the authorities of older clusters, which kubectl takes.
        client.rest_client.pool_manager.connection_pool_kw["ssl_context"] = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return client


def _proxy(settings: Configuration) -> proxies.Proxy | None:
    """The HTTP proxy that the client will use."""
    if not settings.proxy or _uses_socks(settings) or should_bypass_proxies(settings.host, settings.no_proxy or ""):
        return None
    try:
        return proxies.parse(settings.proxy, "the kubeconfig's proxy-url or HTTPS_PROXY")
    except RemoteError as error:
        raise WorkerError(f"kubernetes_config_invalid: {error}") from None


def _uses_socks(settings: Configuration) -> bool:
    return (settings.proxy or "").lower().startswith("socks")
