"""Both ends of an upgraded connection that speaks no protocol in particular."""
UPGRADE = {"Connection": "Upgrade", "Upgrade": "echo"}


def tunnel_echo(call):
    """Echoes until the client's FIN, then says goodbye."""
    call.start(101, UPGRADE)
    while data := call.connection.read():
        call.connection.write(data)
    call.connection.write(b"goodbye")
    call.connection.close()


def open_tunnel(proxy):
    response = proxy.send("GET", "/", UPGRADE).head()
    assert (response.status, response.headers["upgrade"]) == (101, "echo")
    return response.connection
