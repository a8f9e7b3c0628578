package dashboard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/dashboard"
	"github.com/loopscope/loopscope/loop"
)

func ExampleNew() {
	loops := dashboard.New(loop.All(), api.Options{Token: "a-long-secret"})
	defer loops.Close()
	mux := http.NewServeMux()
	mux.Handle("/debug/loops/", http.StripPrefix("/debug/loops", loops))

	fmt.Println(dashboard.LoginLink("http://localhost:8080/debug/loops/", loops.Token()))
	// Output: http://localhost:8080/debug/loops/#/login?token=a-long-secret
}

// Behind a login of your own, the handler needs no token, but must know the names that it is reached by.
func ExampleNew_behindALogin() {
	loops := dashboard.New(loop.All(), api.Options{NoToken: true, Hosts: []string{"ops.example.com"}})
	defer loops.Close()

	for _, host := range []string{"ops.example.com", "other.example.com"} {
		w := httptest.NewRecorder()
		loops.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "https://"+host+"/api/v1/loops", nil))
		fmt.Println(host, w.Code)
	}
	// Output:
	// ops.example.com 200
	// other.example.com 403
}
