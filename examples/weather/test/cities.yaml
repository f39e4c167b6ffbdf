- name: a known city
  input: {city: Oslo}
  http:
    - request: {method: GET, url: "https://api.openweathermap.org/geo/1.0/direct?q=Oslo&limit=1&appid=[secret OPENWEATHER_API_KEY]"}
      response: {status: 200, body: [{name: Oslo, lat: 59.91, lon: 10.74, country: "NO"}]}
    - request: {method: GET, url: "https://api.openweathermap.org/data/2.5/weather?lat=59.91&lon=10.74&units=metric&appid=[secret OPENWEATHER_API_KEY]"}
      response: {status: 200, body: {weather: [{description: light snow}], main: {temp: -3.5, humidity: 86}, wind: {speed: 2.1}}}
  expect: {output: {city: Oslo, country: "NO", conditions: light snow, temperature: -3.5, humidity: 86, windSpeed: 2.1}}
- name: an unknown city
  input: {city: Nowhere}
  http:
    - request: {method: GET, url: "https://api.openweathermap.org/geo/1.0/direct?q=Nowhere&limit=1&appid=[secret OPENWEATHER_API_KEY]"}
      response: {status: 200, body: []}
  expect: {error: CITY_NOT_FOUND}
