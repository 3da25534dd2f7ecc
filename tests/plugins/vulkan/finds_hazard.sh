#!/usr/bin/env bash
# Usage: finds_hazard.sh PROGRAM
#
# Proves that the other tests are really validated: the layer must report the program's mistake, and end it.
ulimit -c 0
if output=$("$1" 2>&1); then
    echo "The program passed: $output"
    exit 1
fi
grep SYNC-HAZARD-READ-AFTER-WRITE <<<"$output" || { echo "$output" && exit 1; }
