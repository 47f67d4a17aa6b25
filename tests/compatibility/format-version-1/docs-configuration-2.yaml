upstream:
  url: [https://a.example.com/v2, https://b.example.com/v2]
  headers:
    Authorization: Bearer ${API_KEY}
    Cookie: null
