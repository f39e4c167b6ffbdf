import sys
import time

time.sleep(0.2)
sys.stdout.write(sys.stdin.read())
