"""Who is calling, and what they may do."""

import math
import os
import secrets
import time
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import jwt

from vf_eval_pipeline.core.errors import DefinitionError, UsageError
from vf_eval_pipeline.core.secrets import remember
from vf_eval_pipeline.studio.problems import Problem
from vf_eval_pipeline.studio.settings import CAPABILITIES, Capability, StudioSettings

TOKEN_VARIABLE = "VF_EVAL_STUDIO_TOKEN"
JWT_SECRET_VARIABLE = "VF_EVAL_STUDIO_JWT_SECRET"
_SHORTEST_SECRET = 32  # RFC 7518, section 3.2.
_SESSION_SECONDS = 12 * 3600
_MAX_SESSIONS = 1000


@dataclass(frozen=True)
class Caller:
    capabilities: tuple[Capability, ...]
    expires: float = math.inf

    def can(self, capability: Capability) -> bool:
        return capability in self.capabilities


def new_token() -> str:
    return f"vfe_{secrets.token_urlsafe(32)}"


def hashed(token: str) -> str:
    return sha256(token.encode()).hexdigest()


class Access:
    """Tokens are looked up by their hashes, so the time that a look-up takes tells nothing about them."""

    def __init__(self, root: Path, settings: StudioSettings, token: str) -> None:
        self._settings = settings
        self._keys = {key.sha256: Caller(tuple(key.capabilities)) for key in settings.keys}
        self._keys[hashed(token)] = Caller(CAPABILITIES)
        self._sessions: dict[str, Caller] = {}
        key, algorithms = _jwt_key(root, settings)
        self._jwt_keys = {algorithm: jwt.Key.load(key, algorithm) for algorithm in algorithms}
        remember(token)

    def by_token(self, token: str) -> Caller:
        if caller := self._keys.get(hashed(token)):
            return caller
        if self._jwt_keys and token.count(".") == 2:
            return self._by_jwt(token)
        raise unauthorized("That token is not valid. Studio makes a new one each time it starts.")

    def _by_jwt(self, token: str) -> Caller:
        try:
            # A token that names another algorithm meets a key that refuses it.
            named = str(jwt.get_unverified_header(token).get("alg"))
            claims = jwt.decode(
                token,
                self._jwt_keys.get(named) or next(iter(self._jwt_keys.values())),
                options={"require": ["exp"]},
                issuer=self._settings.jwt_issuer,
                audience=self._settings.jwt_audience,
            )
        except jwt.PyJWTError as error:
            raise unauthorized(f"The JWT was refused: {error}.") from error
        granted = [name for claim in ("capabilities", "scope", "scp") for name in _names(claims.get(claim))]
        return Caller(tuple(name for name in CAPABILITIES if name in granted), int(claims["exp"]))

    def open_session(self, token: str) -> str:
        """A cookie's value. Browsers send cookies to every port of a host, so it is never the token itself."""
        caller, session = self.by_token(token), secrets.token_urlsafe(32)
        self._sessions[hashed(session)] = replace(caller, expires=min(caller.expires, time.time() + _SESSION_SECONDS))
        if len(self._sessions) > _MAX_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        return session

    def by_session(self, session: str | None) -> Caller:
        caller = self._sessions.get(hashed(session or ""))
        if caller is None or caller.expires < time.time():
            raise unauthorized("Studio can change and run this project's code, so it needs a token.")
        return caller


def unauthorized(cause: str) -> Problem:
    advice = "Open the link that `vf-eval studio` printed, or send the header Authorization: Bearer TOKEN."
    return Problem(401, "UNAUTHORIZED", f"{cause} {advice}")


def _names(claim: object) -> list[Any]:
    return claim.split() if isinstance(claim, str) else claim if isinstance(claim, list) else []


def _jwt_key(root: Path, settings: StudioSettings) -> tuple[Any, list[str]]:
    """The key decides the algorithms, so a token cannot choose a weaker one."""
    secret = os.environ.get(JWT_SECRET_VARIABLE)
    if secret and settings.jwt_public_key:
        raise UsageError(f"Both {JWT_SECRET_VARIABLE} and the setting jwt-public-key are set. Keep one.")
    if secret:
        if len(secret.encode()) < _SHORTEST_SECRET:
            raise UsageError(f"{JWT_SECRET_VARIABLE} is too short. Use {_SHORTEST_SECRET} characters or more.")
        remember(secret)
        return secret, ["HS256"]
    if not settings.jwt_public_key:
        return None, []
    from cryptography.hazmat.primitives.asymmetric import ec, rsa
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    try:
        key = load_pem_public_key((root / settings.jwt_public_key).read_bytes())
    except (OSError, ValueError) as error:
        raise DefinitionError(f"jwt-public-key: cannot read {settings.jwt_public_key} as a PEM public key.") from error
    if isinstance(key, rsa.RSAPublicKey):
        return key, ["RS256", "RS384", "RS512", "PS256"]
    if isinstance(key, ec.EllipticCurvePublicKey):
        return key, [{"secp384r1": "ES384", "secp521r1": "ES512", "secp256k1": "ES256K"}.get(key.curve.name, "ES256")]
    return key, ["EdDSA"]
