package api

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/breakerd/breakerd/internal/config"
	"github.com/breakerd/breakerd/internal/state"
)

type tokenKey struct{}

// tokenOf returns the caller's token; without tokens everyone is a nameless operator.
func tokenOf(r *http.Request) config.Token {
	token, _ := r.Context().Value(tokenKey{}).(config.Token)
	return token
}

// scopeOf returns the names that the caller may see and change. Empty, it is all of them.
func scopeOf(r *http.Request) state.Patterns { return tokenOf(r).Match }

// checkScope refuses a name or a pattern that reaches outside the caller's scope, whether or not such a breaker exists.
func checkScope(r *http.Request, name state.Pattern) error {
	if token := tokenOf(r); !token.Match.Cover(name) {
		return problem(http.StatusForbidden, fmt.Sprintf("token %q is limited to %s, which does not cover %s", token.Name, token.Match, name))
	}
	return nil
}

// unscoped is for a handler that concerns every breaker.
func unscoped(h handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if token := tokenOf(r); len(token.Match) > 0 {
			return problem(http.StatusForbidden, fmt.Sprintf("token %q is limited to %s, and this concerns the whole service", token.Name, token.Match))
		}
		return h(w, r)
	}
}

// guard admits callers that have the role and use only the given query parameters.
func (a *API) guard(role config.Role, h handler, parameters []string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		token, err := a.authorize(r, role)
		if err == nil && role != anyone {
			err = checkQuery(r, parameters)
		}
		if err == nil {
			body := a.budgetBody(w, r)
			defer body.release()
			admitted := r.WithContext(context.WithValue(r.Context(), tokenKey{}, token))
			admitted.Body = body
			err = h(w, admitted)
			// Looking at the body, and not the error, spares each decoder from passing this on.
			if body.refused {
				err = errTooManyBodies
			}
		}
		if err != nil {
			a.recordLimit(r, err)
			writeProblem(w, err)
		}
	}
}

func (a *API) authorize(r *http.Request, role config.Role) (config.Token, error) {
	current := a.Config()
	if len(current.Tokens) == 0 {
		return config.Token{Role: config.Operator}, a.checkBrowser(r)
	}
	if role == anyone {
		return config.Token{}, nil
	}
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return config.Token{}, problem(http.StatusUnauthorized, `this route needs a token, sent as "Authorization: Bearer TOKEN"`)
	}
	token, ok := current.Authenticate(strings.TrimSpace(secret))
	if !ok {
		return token, problem(http.StatusUnauthorized, "the token is not one that this server knows")
	}
	if !token.Role.Covers(role) {
		return token, problem(http.StatusForbidden, fmt.Sprintf("token %q has the %s role, and this needs %s", token.Name, token.Role, role))
	}
	return token, nil
}

var crossOrigin http.CrossOriginProtection

// checkBrowser keeps web pages from driving a server that has no tokens.
func (a *API) checkBrowser(r *http.Request) error {
	if crossOrigin.Check(r) != nil {
		return problem(http.StatusForbidden, "cross-site writes are refused")
	}
	// DNS rebinding needs a name, so any address will do.
	host := (&url.URL{Host: r.Host}).Hostname()
	_, notAddress := netip.ParseAddr(host)
	known := func(name string) bool { return strings.EqualFold(name, host) }
	if notAddress != nil && !known("localhost") && !slices.ContainsFunc(a.AllowedHosts, known) {
		return problem(http.StatusForbidden, fmt.Sprintf(
			"Host %.100q is refused because this server has no tokens; configure tokens, or pass --allow-host", host))
	}
	return nil
}
