package main

// #include "module.h"
import "C"

import (
	"os"
	"sort"
)

var offsets = make([]int, 400)

// Its check of the index must not read as a loop.
//
//go:noinline
func get(key int) int {
	value := int(C.module_get(C.int(key)))
	return value + offsets[value]
}

func put(key int) {
	store(key, key*37%101)
}

func store(key, value int) {
	C.module_put(C.int(key), C.int(value))
}

func fill(keys []int) {
	for key := range keys { // fills
		keys[key] = key
		put(key)
	}
}

func sum(count int, done chan int) {
	total := 0
	for key := 0; key < count; key++ { // sums
		total += get(key)
	}
	done <- total
}

func main() {
	C.module_open(C.CString(os.Args[1]))
	keys := make([]int, 400)
	fill(keys)
	done := make(chan int)
	go sum(300, done)
	<-done
	sort.Slice(keys[:64], func(a, b int) bool { return get(keys[a]) < get(keys[b]) }) // sorts
}
