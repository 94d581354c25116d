"""Gives each ConfigMap an owner, and refuses one that holds a password."""

import os

import kopf


@kopf.on.startup()
def serve(settings, **_):
    settings.scanning.disabled = True
    settings.admission.server = kopf.WebhookServer(
        addr="127.0.0.1", port=int(os.environ["PORT"]), certfile=os.environ["CERT"], pkeyfile=os.environ["KEY"]
    )


@kopf.on.mutate("v1", "configmaps", id="owner")
def add_owner(annotations, patch, userinfo, **_):
    if "owner" not in annotations:
        patch.metadata.annotations["owner"] = userinfo["username"]


@kopf.on.validate("v1", "configmaps", id="passwords")
def check(body, warnings, **_):
    keys = body.get("data", {})
    if "debug" in keys:
        warnings.append("debug is on")
    if "password" in keys:
        raise kopf.AdmissionError("a password belongs in a Secret", code=403)
