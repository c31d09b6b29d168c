import socket
from threading import Thread
from urllib.request import urlopen

import pytest

from steerscope.errors import SteerscopeError
from steerscope.site.preview import open_server


def test_a_site_is_served_to_this_computer_only(tiny_site):
    with open_server(tiny_site, 0) as server:
        Thread(target=server.handle_request).start()
        with urlopen(f"http://127.0.0.1:{server.server_port}/steerscope.js") as reply:
            assert reply.headers["Content-Type"] == "text/javascript"
            assert reply.read() == (tiny_site / "steerscope.js").read_bytes()
        assert server.server_address[0] == "127.0.0.1"


def test_a_port_in_use_is_explained(tiny_site):
    with open_server(tiny_site, 0) as server, pytest.raises(SteerscopeError, match="another --port"):
        open_server(tiny_site, server.server_port)


def test_a_folder_that_is_no_site_is_not_served(tmp_path):
    with pytest.raises(SteerscopeError, match="no site"):
        open_server(tmp_path, 0)


def test_a_cancelled_download_prints_nothing(tmp_path, capsys):
    (tmp_path / "manifest.json").write_bytes(bytes(2**24))
    with open_server(tmp_path, 0) as server:
        with socket.create_connection(server.server_address) as visitor:
            visitor.sendall(b"GET /manifest.json HTTP/1.0\r\n\r\n")
        server.process_request_thread(*server.get_request())
    assert capsys.readouterr().err == ""
