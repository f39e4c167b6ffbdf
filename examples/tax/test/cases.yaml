# The schedules are made up.
- name: each part of the income has its own rate
  input: {income: "52000.50", brackets: [{from: "10000", percent: "20"}, {from: "50000", percent: "42.5"}]}
  expect: {output: {tax: "8850.21", net: "43150.29", brackets: [{taxed: "40000", tax: "8000"}, {tax: "850.2125"}]}}
- name: half a cent goes up, where a double would fall short of it
  input: {income: "10.05", brackets: [{from: "0", percent: "10"}]}
  expect: {output: {tax: "1.01"}}
- name: half a cent goes to the even one
  input: {income: "10.05", brackets: [{from: "0", percent: "10"}], rounding: half-even}
  expect: {output: {tax: "1.00"}}
- name: brackets out of order
  input: {income: "5", brackets: [{from: "9", percent: "1"}, {from: "2", percent: "2"}]}
  expect: {error: BRACKETS_OUT_OF_ORDER}
