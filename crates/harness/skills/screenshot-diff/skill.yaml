name: screenshot-diff
version: 1.0.0
description: Compare how two web pages look in headless Chromium. Returns an SSIM score, the regions that changed and an image of the difference. The user must have granted the pages' hosts.
tags: [web, browser, screenshot, visual-regression, network]
license: MIT
permissions: [screenshot-diff]
runtime: python>=3.9
protocol: handler
timeoutMs: 48000
memoryMb: 2048
concurrency: 4
sideEffects: [network, file-write]
runtimeDependencies: {playwright: ">=1.49,<2", pillow: ">=11,<14", numpy: ">=2,<3"}
sandbox:
  allowedNetwork: true
inputSchema:
  type: object
  properties:
    before: {description: The URL of the page to compare with., type: string, pattern: '^https?://[^\x00-\x1f\x7f]+$', maxLength: 8192}
    after: {description: The URL of the page that may have changed., type: string, pattern: '^https?://[^\x00-\x1f\x7f]+$', maxLength: 8192}
    width: {description: "Of the window, in pixels.", type: integer, minimum: 100, maximum: 3840, default: 1280}
    height: {type: integer, minimum: 100, maximum: 2160, default: 720}
    fullPage: {description: "Compare the whole of each page, up to 25 million pixels.", type: boolean, default: false}
    waitMs: {description: How long to wait after a page has loaded., type: integer, minimum: 0, maximum: 5000, default: 0}
    tolerance:
      description: How far a pixel's red, green or blue may differ, out of 255, before it counts as changed.
      type: integer
      minimum: 0
      maximum: 254
      default: 0
    output: {description: Where to write the PNG of the difference. By default skillcell keeps it., type: string, format: path, x-access: write}
    overwrite: {description: Whether to replace an output that exists., type: boolean, default: false}
  required: [before, after]
  additionalProperties: false
outputSchema:
  type: object
  properties:
    ssim: {description: "Structural similarity, 1 for pages that look the same. An area that only one page has scores 0.", type: number, minimum: -1, maximum: 1}
    changedPixels: {type: integer, minimum: 0}
    width: {description: Of the difference image., type: integer}
    height: {type: integer}
    regions:
      description: Boxes around groups of changed pixels, the largest 100 first.
      type: array
      items:
        type: object
        properties: {x: {type: integer}, "y": {type: integer}, width: {type: integer}, height: {type: integer}}
        required: [x, "y", width, height]
        additionalProperties: false
    regionCount: {description: Counts those past 100 too., type: integer}
    image: {description: "A PNG of the second page, faded, with the changes in red.", type: string, format: path}
    failedRequests:
      description: The first 100 images, styles and the like that did not load, perhaps because their host is not granted.
      type: array
      items: {type: string}
  required: [ssim, changedPixels, width, height, regions, regionCount, image, failedRequests]
  additionalProperties: false
examples:
  - input: {before: "http://www.example.com/", after: "http://staging.example.com/", fullPage: true}
