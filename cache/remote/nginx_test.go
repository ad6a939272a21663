package remote

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"modelc.dev/modelc/internal/testenv"
)

func TestMain(m *testing.M) {
	os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin") // where Debian puts nginx
	m.Run()
}

const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
	access_log off;
	log_not_found off;
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	map $http_authorization $stranger { default 1; "%s" 0; "%s" 0; }
	server {
		listen %s ssl;
		ssl_certificate %s;
		ssl_certificate_key %s;
		ssl_client_certificate %[4]s;
		ssl_verify_client on;
		if ($stranger) { return 401; }
		location /cache/ {
			root data;
			dav_methods PUT;
			create_full_put_path on;
			client_max_body_size 256m;
		}
		location /read-only/ { alias data/cache/; }
	}
}
`

type nginx struct {
	o    Options
	dir  string
	kill func()
}

func startNginx(t *testing.T) *nginx {
	program := testenv.Tool(t, "nginx")
	address := reserve(t)
	s := &nginx{o: certified(t, "https://"+address+"/cache"), dir: t.TempDir()}
	config := filepath.Join(s.dir, "nginx.conf")
	must(t, os.WriteFile(config, fmt.Appendf(nil, nginxConfig, bearer, basic, address, s.o.CertFile, s.o.KeyFile), 0o600))
	cmd := exec.Command(program, "-p", s.dir, "-c", config, "-e", "stderr")
	cmd.Stderr, cmd.SysProcAttr = t.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	s.kill = func() {
		_ = cmd.Process.Kill()
		<-exited
	}
	t.Cleanup(s.kill)
	for {
		if conn, err := net.Dial("tcp", address); err == nil {
			conn.Close()
			return s
		}
		select {
		case <-exited:
			t.Fatalf("nginx ended with %v", cmd.ProcessState)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (s *nginx) options() Options { return s.o }
func (s *nginx) stop()            { s.kill() }

func (s *nginx) edit(t *testing.T, folder string, change func([]byte) []byte) {
	paths, err := filepath.Glob(filepath.Join(s.dir, "data", "cache", folder, "*"))
	must(t, err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		must(t, err)
		if data = change(data); data == nil {
			must(t, os.Remove(path))
		} else {
			must(t, os.WriteFile(path, data, 0o600))
		}
	}
}
