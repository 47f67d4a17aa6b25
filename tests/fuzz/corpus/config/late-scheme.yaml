upstream:
  url: ['app:3000/via/http://b', 'http:s://u:p@a/v2']
