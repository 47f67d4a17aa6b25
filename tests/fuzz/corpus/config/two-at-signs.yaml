listen: [8080, "[::1]:0", "unix:a.sock"]
admin: :9901
workers: auto
upstream:
  url: [https://u:p@a.tes@t/v2, "b:1"]
  headers: {A: "${SET}", Btinull}
  http2: true
