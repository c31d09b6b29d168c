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
