add_doctest(codecs upstream
  egress_test.cpp
  http2_bodies_test.cpp
  http2_client_test.cpp
  http2_conformance_test.cpp
  http2_liveness_test.cpp
  http2_peer.cpp
  http2_rigs.cpp
  http2_upstream_test.cpp
  wire_test.cpp)
