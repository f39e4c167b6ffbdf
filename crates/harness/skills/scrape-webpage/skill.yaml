name: scrape-webpage
version: 1.0.0
description: Fetch a web page from a host that the user has granted, and return its title and readable text. The page's scripts are not run.
tags: [web, html, scrape, network]
license: MIT
permissions: [scrape-webpage]
runtime: python>=3.9
protocol: handler
timeoutMs: 30000
sideEffects: [network]
runtimeDependencies: {urllib3: ">=2.6.3,<3", idna: ">=3.7,<4", w3lib: ">=2.3,<3", selectolax: ">=1,<2"}
sandbox:
  allowedNetwork: true
inputSchema:
  type: object
  properties:
    url: {description: An HTML or plain text page of up to 8 MiB., type: string, pattern: '^https?://[^\x00-\x1f\x7f]+$', maxLength: 8192}
    selector:
      description: A CSS selector, such as `main` or `article`, for the only parts to read.
      type: string
      minLength: 1
      maxLength: 1024
  required: [url]
  additionalProperties: false
outputSchema:
  type: object
  properties:
    url: {description: After any redirects., type: string}
    title: {description: Empty if the page has none., type: string}
    text: {description: "A line for each paragraph, item or row, with tabs between cells.", type: string}
  required: [url, title, text]
  additionalProperties: false
examples:
  - input: {url: "https://www.example.com/news", selector: main}
