upstream: {url: 'https://A.test.:8443', tls: {server_name: b.test.}, proxy: 'http://egress.test.:3128'}
fleet: 'rediss://store.test.'
routes: [{match: {host: '*.a.test.:8443'}}]
