"""A certificate authority, and Debian's nginx as a proxy that ends TLS."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from .client import Client
from .expect import eventually
from .network import Host
from .system import run

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]

WEBSOCKETS = """
    proxy_set_header Upgrade $http_upgrade;
    proxy_set_header Connection $http_connection;
"""


class Authority:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.certificate, self._key = folder / "authority.pem", folder / "authority.key"
        subject = ["-subj", f"/CN={folder.name}"]
        run("openssl", "req", "-x509", *NEW_KEY, *subject, "-keyout", self._key, "-out", self.certificate)

    def issue(self, address: str, certificate: Path, key: Path) -> None:
        names = ["-subj", f"/CN={address}", "-addext", f"subjectAltName=IP:{address}"]
        signer: list[str | Path] = ["-CA", self.certificate, "-CAkey", self._key]
        leaf = ["-addext", "basicConstraints=CA:FALSE"]
        run("openssl", "req", "-x509", *NEW_KEY, *names, *signer, *leaf, "-keyout", key, "-out", certificate)


@dataclass
class Proxy:
    folder: Path
    host: Host
    upstream: str
    authority: Authority
    process: subprocess.Popen[bytes] | None = None

    @property
    def url(self) -> str:
        return f"https://{self.host.address}"

    @property
    def drive(self) -> Client:
        return Client(self.host.name, self.host.address, authority=self.authority.certificate)

    def start(self, directives: str) -> None:
        """Starts, or starts again, with these directives in its `server` block."""
        if self.process:
            self.process.terminate()
            self.process.wait()
        self.folder.mkdir(exist_ok=True)
        self.authority.issue(self.host.address, self.folder / "cert.pem", self.folder / "key.pem")
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (self.folder / "nginx.conf").write_text(f"""
            user root; daemon off; pid nginx.pid; events {{}}
            http {{
                {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                access_log access.log;
                proxy_cache_path cache keys_zone=pictures:1m;
                server {{
                    listen {self.host.address}:443 ssl;
                    ssl_certificate cert.pem;
                    ssl_certificate_key key.pem;
                    proxy_http_version 1.1;
                    proxy_set_header Host $http_host;
                    proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
                    proxy_set_header X-Forwarded-Proto $scheme;
                    {directives}
                    location / {{ proxy_pass http://{self.upstream}; }}
                    location = /ready {{ return 204; }}
                    location ~ [.]jpg$ {{
                        proxy_pass http://{self.upstream};
                        proxy_cache pictures;
                        proxy_cache_valid 200 1h;
                    }}
                }}
            }}
        """)
        command = [*self.host.enter(), "nginx", "-p", str(self.folder), "-c", "nginx.conf"]
        self.process = subprocess.Popen([*command, "-e", f"{self.folder}.log"])
        eventually(lambda: self.drive.status_of("GET", "/ready"))

    def requests(self, part: str) -> int:
        """How many finished requests had this in their line of the log."""
        return (self.folder / "access.log").read_text().count(part)
