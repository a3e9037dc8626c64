"""The keys of each door: where it listens, who may come in, and where its mail goes."""

from ipaddress import ip_network
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, model_validator

from filterd.addresses import TcpAddress
from filterd.config.values import Count, Networks, OptionalAddress, OptionalHop, OptionalPath, Positive, Section


class DoorConfig(Section):
    listen: OptionalAddress = None
    allow: Networks = (ip_network("127.0.0.0/8"), ip_network("::1"))
    socket_mode: Annotated[str, Field(pattern=r"^0?[0-7]{3}$")] = "0660"
    max_connections: Count = 256
    idle_timeout: Positive = 300

    @property
    def is_open(self) -> bool:
        return self.listen is not None


class TlsDoorConfig(DoorConfig):
    tls_certificate: OptionalPath = None
    tls_key: OptionalPath = None

    @model_validator(mode="after")
    def _key_has_a_certificate(self) -> Self:
        if self.tls_key and not self.tls_certificate:
            raise ValueError("tls_key needs tls_certificate")
        return self


class RelayConfig(TlsDoorConfig):
    next_hop: OptionalHop = None
    next_hop_timeout: Positive = 90
    next_hop_tls: Literal["auto", "always", "never"] = "auto"
    next_hop_ca: OptionalPath = None

    @property
    def is_open(self) -> bool:
        """A relay with no next hop stays closed, since it could not deliver what it accepted."""
        return self.listen is not None and self.next_hop is not None


class SmtpConfig(RelayConfig):
    listen: OptionalAddress = TcpAddress("127.0.0.1", 10025)
    before_queue: bool = False
    reject_spam: bool = False

    @model_validator(mode="after")
    def _rejecting_makes_no_bounce(self) -> Self:
        if self.reject_spam and not self.before_queue:
            raise ValueError("reject_spam needs before_queue: after the queue, a rejection bounces to a forged sender")
        return self


class LmtpConfig(RelayConfig):
    listen: OptionalAddress = TcpAddress("127.0.0.1", 10024)


class SubmissionConfig(RelayConfig):
    listen: OptionalAddress = TcpAddress("127.0.0.1", 10028)


class MilterConfig(DoorConfig):
    idle_timeout: Positive = 3600  # Postfix is silent for as long as a sender takes to upload a message.
    reject_spam: bool = False


class SpamdConfig(DoorConfig):
    idle_timeout: Positive = 30
    tell: bool = False


class HttpConfig(TlsDoorConfig):
    listen: OptionalAddress = TcpAddress("127.0.0.1", 8425)
    idle_timeout: Positive = 30
    token: SecretStr = SecretStr("")
