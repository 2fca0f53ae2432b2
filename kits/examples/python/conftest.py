from rocketmq.v5.util import Misc

# The SDK would learn its own address by connecting a socket to a public one.
Misc.get_local_ip = staticmethod(lambda: "127.0.0.1")
