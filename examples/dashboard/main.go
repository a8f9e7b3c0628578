// Command dashboard runs an embedded loop, and mounts the dashboard over it in its own HTTP server.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/dashboard"
	"github.com/loopscope/loopscope/loop"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "address to serve on")
	flag.Parse()

	l, err := loop.New(loop.Config{Name: "reports"})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := l.Every(2*time.Second, buildReport); err != nil {
		log.Fatal(err)
	}

	// Without LOOPSCOPE_TOKEN, the handler makes a token of its own.
	loops := dashboard.New(loop.All(), api.Options{Token: os.Getenv("LOOPSCOPE_TOKEN")})
	defer loops.Close()
	mux := http.NewServeMux()
	mux.Handle("/debug/loops/", http.StripPrefix("/debug/loops", loops))

	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	link := fmt.Sprintf("http://%s/debug/loops/", listener.Addr())
	if term.IsTerminal(int(os.Stdout.Fd())) { // a login link does not belong in a log
		link = dashboard.LoginLink(link, loops.Token())
	}
	fmt.Println("open", link)
	go func() { log.Fatal((&http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}).Serve(listener)) }()
	log.Fatal(l.Run(context.Background()))
}

// buildReport blocks the loop, which gives the dashboard something to explain.
func buildReport() {
	time.Sleep(300 * time.Millisecond)
}
