#!/bin/sh
sleep 0.2
read -r line
printf %s "$line"
