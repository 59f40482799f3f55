"""Who is calling, and what they may do."""

import os
import secrets
import time
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import jwt

from vf_eval_pipeline.core.errors import DefinitionError, EvalError, UsageError
from vf_eval_pipeline.core.secrets import remember
from vf_eval_pipeline.studio.problems import Problem
from vf_eval_pipeline.studio.settings import CAPABILITIES, Capability, StudioSettings, studio_settings

TOKEN_VARIABLE = "VF_EVAL_STUDIO_TOKEN"
JWT_SECRET_VARIABLE = "VF_EVAL_STUDIO_JWT_SECRET"
_SHORTEST_SECRET = 32  # RFC 7518, section 3.2.
_SESSION_SECONDS = 12 * 3600
_MAX_SESSIONS = 1000


@dataclass(frozen=True)
class Caller:
    capabilities: tuple[Capability, ...]

    def can(self, capability: Capability) -> bool:
        return capability in self.capabilities


def new_token() -> str:
    return f"vfe_{secrets.token_urlsafe(32)}"


def hashed(token: str) -> str:
    return sha256(token.encode()).hexdigest()


class Access:
    """Keys are read from the settings for each request, so adding, narrowing or removing one takes effect at once.

    Tokens are compared by their hashes, so the time that this takes tells nothing about them.
    """

    def __init__(self, root: Path, token: str) -> None:
        self._root, self._own = root, hashed(token)
        self._sessions: dict[str, tuple[str, float]] = {}  # The token that opened each, and when it ends.
        _jwt_key(root, studio_settings(root))  # A fault in these stops the start.
        remember(token)

    def by_token(self, token: str) -> Caller:
        if (digest := hashed(token)) == self._own:
            return Caller(CAPABILITIES)
        try:
            settings = studio_settings(self._root)
            if key := next((key for key in settings.keys if key.sha256 == digest), None):
                return Caller(tuple(key.capabilities))
            secret, algorithms = _jwt_key(self._root, settings)
        except EvalError as error:
            message = "Studio cannot read its settings in pyproject.toml, so it accepts only the token that it printed."
            raise Problem(503, "SETTINGS_UNREADABLE", message) from error
        if algorithms and token.count(".") == 2:
            return _by_jwt(token, settings, secret, algorithms)
        raise unauthorized(
            "That key or token is not valid. A key may have been removed, and Studio's own token is new at each start."
        )

    def open_session(self, token: str) -> str:
        """A cookie's value. Browsers send cookies to every port of a host, so it is never the token itself."""
        self.by_token(token)
        session = secrets.token_urlsafe(32)
        self._sessions[hashed(session)] = (token, time.time() + _SESSION_SECONDS)
        if len(self._sessions) > _MAX_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        return session

    def close_session(self, session: str | None) -> None:
        self._sessions.pop(hashed(session or ""), None)

    def by_session(self, session: str | None) -> Caller:
        """A session may do what its token may do now."""
        token, end = self._sessions.get(hashed(session or ""), ("", 0))
        if end < time.time():
            raise unauthorized("Studio can change and run this project's code, so it needs a key or a token.")
        return self.by_token(token)


def unauthorized(cause: str) -> Problem:
    return Problem(401, "UNAUTHORIZED", cause)


def _by_jwt(token: str, settings: StudioSettings, secret: Any, algorithms: list[str]) -> Caller:
    try:
        # A token that names another algorithm meets a key that refuses it.
        named = str(jwt.get_unverified_header(token).get("alg"))
        claims = jwt.decode(
            token,
            jwt.Key.load(secret, named if named in algorithms else algorithms[0]),
            options={"require": ["exp"]},
            issuer=settings.jwt_issuer,
            audience=settings.jwt_audience,
        )
    except jwt.PyJWTError as error:
        raise unauthorized(f"The JWT was refused: {error}.") from error
    granted = [name for claim in ("capabilities", "scope", "scp") for name in _names(claims.get(claim))]
    return Caller(tuple(name for name in CAPABILITIES if name in granted))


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
