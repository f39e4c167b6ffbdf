name: image-resize
version: 1.0.0
description: Resize an image, or convert it to JPEG, PNG, WebP or GIF. The copy is upright and in sRGB, keeps transparency and animation, and has no GPS or other metadata.
type: transformer
tags: [image, photo, resize, thumbnail, convert]
license: MIT
permissions: [image-resize]
runtime: python>=3.9
protocol: handler
timeoutMs: 45000
memoryMb: 2048
sideEffects: [file-write]
runtimeDependencies: {pillow: ">=11.3,<14"}
inputSchema:
  type: object
  properties:
    path: {description: "A JPEG, PNG, WebP, GIF, AVIF, TIFF, BMP or Netpbm image.", type: string, format: path}
    output:
      description: The file to write. Its ending, .jpg, .jpeg, .png, .webp or .gif, sets the format.
      type: string
      format: path
      x-access: write
    width: {description: "In pixels. With only one of width and height, the other follows.", type: integer, minimum: 1, maximum: 16383}
    height: {description: In pixels., type: integer, minimum: 1, maximum: 16383}
    fit:
      description: With both width and height, inside keeps the whole image and its shape, cover crops it around the middle, and stretch distorts it.
      enum: [inside, cover, stretch]
      default: inside
    enlarge: {description: "Whether inside may make the image larger. The other fits always give the exact size.", type: boolean, default: false}
    quality: {description: For JPEG and WebP., type: integer, minimum: 1, maximum: 100, default: 85}
    background:
      description: What transparent parts become in a JPEG.
      type: string
      pattern: '^#[0-9a-fA-F]{6}$'
      default: "#ffffff"
    firstFrame: {description: Take only the first frame or page., type: boolean, default: false}
    keepExif: {description: "Keep the EXIF data, with any GPS position. A GIF holds none.", type: boolean, default: false}
    overwrite: {description: Replace output if it exists., type: boolean, default: false}
  required: [path, output]
  additionalProperties: false
outputSchema:
  type: object
  properties:
    width: {type: integer, minimum: 1}
    height: {type: integer, minimum: 1}
    originalWidth: {description: When upright., type: integer, minimum: 1}
    originalHeight: {type: integer, minimum: 1}
    format: {enum: [JPEG, PNG, WEBP, GIF]}
    frames: {description: How many were resized., type: integer, minimum: 1}
    size: {description: Of the new file in bytes., type: integer, minimum: 1}
  required: [width, height, originalWidth, originalHeight, format, frames, size]
  additionalProperties: false
examples:
  - input: {path: photo.jpg, output: small.jpg, width: 800}
  - input: {path: photo.jpg, output: avatar.webp, width: 128, height: 128, fit: cover}
