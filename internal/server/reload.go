package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/breakerd/breakerd/internal/config"
)

func (s *Server) loadConfig() (loaded *config.Config, err error) {
	loaded = &config.Config{}
	if s.opts.ConfigFile != "" {
		if loaded, err = config.Load(s.opts.ConfigFile); err != nil {
			return nil, err
		}
	}
	if s.exposed && len(loaded.Tokens) == 0 && !s.opts.AllowAnonymous {
		return nil, fmt.Errorf("%s is not loopback, and without tokens anyone who reaches it could force any breaker; "+
			"put tokens in a --config file, or pass --allow-anonymous", s.opts.Listen)
	}
	return loaded, nil
}

// Reload reads the config file again. A bad file leaves the old config in force.
func (s *Server) Reload(ctx context.Context) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if s.opts.ConfigFile == "" {
		s.opts.Log.Warn("nothing to reload: no --config was given")
		return errors.New("nothing to reload: this server was started without --config")
	}
	loaded, err := s.loadConfig()
	// A file caught half-written looks like one that has no tokens.
	if err == nil && len(loaded.Tokens) == 0 && len(s.config.Load().Tokens) > 0 {
		err = errors.New(s.opts.ConfigFile + " now has no tokens; turning access control off takes a restart")
	}
	if s.reloadFailed.Store(err != nil); err != nil {
		s.opts.Log.Error("the config file was not reloaded; the old config stays", "error", err)
		return err
	}
	s.config.Store(loaded)
	s.logWarnings(loaded.Warnings)
	s.Store().SetPolicies(loaded.Policies)
	s.notifier.SetReceivers(loaded.Receivers)
	s.opts.Log.Info("reloaded the config file", "policies", len(loaded.Policies), "tokens", len(loaded.Tokens), "receivers", len(loaded.Receivers))
	if _, err := s.Store().Heartbeat(ctx); err != nil {
		return fmt.Errorf("the file is loaded, and its policies will be published when the store answers: %w", err)
	}
	return nil
}

func (s *Server) logWarnings(warnings []string) {
	for _, warning := range warnings {
		s.opts.Log.Warn(warning)
	}
}
