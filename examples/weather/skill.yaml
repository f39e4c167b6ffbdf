name: weather
version: 1.0.0
description: Look up the current weather in a city, from OpenWeather.
tags: [weather, network]
license: MIT
runtime: python>=3.8
protocol: handler
sandbox:
  # The skill holds a placeholder. skillcell puts the key in its place, in requests to this host alone.
  secrets: [{name: OPENWEATHER_API_KEY, hosts: [api.openweathermap.org]}]
inputSchema:
  type: object
  properties:
    city: {description: "A name, perhaps with a country code: `Oslo` or `London,CA`.", type: string, minLength: 1, maxLength: 200}
    units:
      description: "`metric` gives °C and metres a second, and `imperial` °F and miles an hour."
      type: string
      enum: [metric, imperial]
      default: metric
  required: [city]
  additionalProperties: false
outputSchema:
  type: object
  properties:
    city: {description: The place that was found., type: string}
    country: {description: Its ISO 3166 code., type: string}
    conditions: {type: string}
    temperature: {type: number}
    humidity: {description: In percent., type: number}
    windSpeed: {type: number}
  required: [city, country, conditions, temperature, humidity, windSpeed]
  additionalProperties: false
examples:
  - input: {city: Oslo}
